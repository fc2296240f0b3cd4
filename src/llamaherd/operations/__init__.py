"""What each of the collection's own tasks does. An operation takes a Play and the task's arguments."""
