"""Running a job: its plan, the training loop, resuming, and weight fusion."""
