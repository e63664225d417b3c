"""The process that owns every command and every decision."""
