"""What a simulated node's agent talks to besides the API server, and a way to make that one misbehave."""
