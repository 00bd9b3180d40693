"""Forward-forward networks, which know nothing of radio. `lighttune_agents.lighttune` has their public names."""
