"""Detection at work: the sweep, and the incidents that it makes."""
