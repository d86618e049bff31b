# Pass this file after config/quick.yaml and a dataset's file. It cuts the search budget to a third.
search: {budget: {trials: 9}}
select: {top: 1}
