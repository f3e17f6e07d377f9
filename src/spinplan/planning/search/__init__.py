"""The spaces that a design chooses from, and the strategies that search them."""
