"""What a character is asked to do: each task's command and terms, and the scenes that use them."""
