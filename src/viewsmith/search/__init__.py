"""Policy search: the search space, ask/tell strategies and their components. Uses neither torch nor files.

A strategy (`strategies`) decides which candidates train in each generation. It may combine a sampler that
proposes policies (`samplers`), a pruner that stops trainings early (`pruners`), a model of fitness
(`fitness_model`), or an optimizer of real vectors (`populations`).
"""
