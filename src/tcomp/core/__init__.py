"""What every other package stands on: failures, limits, element types, files and options."""
