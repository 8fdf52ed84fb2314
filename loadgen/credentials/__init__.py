"""A command signs in to AWS once. Its own calls and those of its senders then use the same keys."""
