"""Reading, printing, checking and rewriting IR, on xDSL. Knows no dialect of ours."""
