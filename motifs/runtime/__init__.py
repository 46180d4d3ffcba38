"""Install, start and stop the embedded servers and the workers."""
