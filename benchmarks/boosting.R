# gbm's CPU seconds and errors on the folds that boosting.py wrote.
# Usage: Rscript boosting.R K,K,...
suppressMessages({library(data.table); library(gbm)})
read <- function(name, fold) as.matrix(fread(sprintf("%s%d.csv", name, fold), header = FALSE))
folds <- lapply(1:5, function(fold) list(fit = read("fit", fold), held = read("held", fold)))
cpu <- function() sum(proc.time()[1:2])

# The response is the first column of each table.
first <- function(fold, k) list(
  x = fold$fit[, 1 + 1:k, drop = FALSE], y = fold$fit[, 1],
  held_x = as.data.frame(fold$held[, 1 + 1:k, drop = FALSE]), held_y = fold$held[, 1])
stages <- function(fold, splits) predict(
  gbm.fit(fold$x, fold$y, distribution = "gaussian", n.trees = 20, interaction.depth = splits,
          shrinkage = 0.1, verbose = FALSE),
  fold$held_x, n.trees = 1:20)

set.seed(0)
for (warm_up in 1:3) stages(first(folds[[1]], 2), 1)
results <- lapply(as.integer(strsplit(commandArgs(TRUE)[1], ",")[[1]]), function(k) {
  data <- lapply(folds, first, k)
  started <- cpu()
  predicted <- lapply(data, function(fold) lapply(1:5, stages, fold = fold))
  seconds <- cpu() - started
  cv <- rowMeans(sapply(1:5, function(i) colMeans((do.call(cbind, predicted[[i]]) - data[[i]]$held_y)^2)))
  data.table(k, seconds, cv_mse = min(cv))
})
fwrite(rbindlist(results), "result.csv")
