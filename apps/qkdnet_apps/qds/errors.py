class Refused(Exception):
    """A signature, a file or a use of key fails a check of the protocol."""
