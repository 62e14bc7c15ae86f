from heedmap.explain.why import WhyQuestion
from heedmap.explain.why.finding import Finding


def finding_of(run):
    return Finding(run, run.result(run.newest("why")))


def find(model, run, tokens=(), versus=None, check=99):
    return finding_of(WhyQuestion(tuple(tokens), versus, check).finish(model, run))
