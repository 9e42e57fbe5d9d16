"""The terms of the tasks that have a goal."""
