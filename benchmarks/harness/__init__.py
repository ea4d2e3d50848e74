"""What all sections share: the records, the timing, the checking of results, and the peers."""
