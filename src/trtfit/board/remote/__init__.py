"""The board's side of `deploy`. The PC sends this code anew for each connection, so both sides always match."""
