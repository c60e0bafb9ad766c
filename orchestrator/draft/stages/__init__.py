"""The three things that a model drafts. Each stage says what it wants, and judges what it is given."""
