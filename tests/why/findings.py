from heedmap.explain.why import WhyQuestion, newest_finding


def find(model, run, tokens=(), versus=None, check=99, **more):
    return newest_finding(
        WhyQuestion(tuple(tokens), versus, check=check, **more).finish(model, run)
    )


def word(finding, text):
    return next(each for each in finding.words if each.text == text)
