def audition() -> None:
    pass
