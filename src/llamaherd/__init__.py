"""Turn mismatched Linux machines into one llama.cpp service. docs/architecture.md says what is where."""
