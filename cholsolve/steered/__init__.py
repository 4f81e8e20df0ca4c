"""Functions that read a result on the host before they choose their next launches."""
