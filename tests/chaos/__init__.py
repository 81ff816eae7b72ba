"""The fault suite: docs/guarantees.md says what it checks."""
