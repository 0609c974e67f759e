"""From IR to what leaves the compiler."""
