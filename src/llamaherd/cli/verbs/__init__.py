"""One module per verb. Heavy libraries load inside the verb, so that --help stays quick."""
