def make(n, **k):
    from lighttune_agents.classical.olla import Olla

    return Olla(**k)


names = None
