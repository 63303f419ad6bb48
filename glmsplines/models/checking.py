class Checking:
    pass
