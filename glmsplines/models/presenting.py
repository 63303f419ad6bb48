class Presenting:
    pass
