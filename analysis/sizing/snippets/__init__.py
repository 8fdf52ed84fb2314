"""The text that deploys an `Advice`, ready to paste."""
