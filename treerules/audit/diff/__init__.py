"""Where two models decide differently."""
