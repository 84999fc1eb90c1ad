"""What the operator wrote: the tables of a policy, and the files that hold them."""
