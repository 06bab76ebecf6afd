"""What the target's kernel offers to BPF, and where its structures keep things."""
