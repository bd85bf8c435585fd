"""The `Agent` protocol, and the runner that trains any agent. It knows no game and no agent."""
