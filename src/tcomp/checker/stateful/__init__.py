"""Programs with state: each step is a pure function, and a session must carry what it gives."""
