"""Several users on one carrier: their traffic and queues, the scheduler, and the slot loop that joins them."""
