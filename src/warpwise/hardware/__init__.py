"""GPU tables, and the rules by which memory traffic is counted."""
