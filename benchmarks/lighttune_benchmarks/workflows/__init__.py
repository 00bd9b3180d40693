"""What the commands do beside `bench`: tune, train, collect and export."""
