"""The pages for authentication and for managing users and API tokens."""
