"""Running boards, reached through ssh."""
