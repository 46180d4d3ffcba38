"""Background jobs: polling and retries, the task queue, and worker heartbeats."""
