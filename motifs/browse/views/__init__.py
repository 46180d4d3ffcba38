"""Public views: home, browse, collection and item pages."""
