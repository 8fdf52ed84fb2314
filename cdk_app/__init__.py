"""The CDK stacks: a trial's (queues, test function, event source mapping and expiry) and a runner's."""
