"""Site operations: status, backup and restore, and integrity audits."""
