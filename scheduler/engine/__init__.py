"""Queue and scheduling cycle. Events and the time go in, effects come out."""
