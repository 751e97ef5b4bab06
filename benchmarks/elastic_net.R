# glmnet's CPU seconds and errors on the folds that elastic_net.py wrote.
# Usage: Rscript elastic_net.R K,K,... THRESH
suppressMessages({library(data.table); library(glmnet)})
args <- commandArgs(TRUE)
read <- function(name, fold) as.matrix(fread(sprintf("%s%d.csv", name, fold), header = FALSE))
folds <- lapply(1:6, function(fold) list(fit = read("fit", fold), held = read("held", fold)))
alphas <- 0:10 / 10
lambdas <- 10^seq(2, -2, length.out = 20)
cpu <- function() sum(proc.time()[1:2])

# The response is the first column of each table.
first <- function(fold, k) list(
  x = fold$fit[, 1 + 1:k], y = fold$fit[, 1], held_x = fold$held[, 1 + 1:k], held_y = fold$held[, 1])
path <- function(fold, alpha, lambda) predict(
  glmnet(fold$x, fold$y, alpha = alpha, lambda = lambda, thresh = as.numeric(args[2]), maxit = 1e7),
  fold$held_x)

for (warm_up in 1:3) path(first(folds[[1]], 2), 1, lambdas)
results <- lapply(as.integer(strsplit(args[1], ",")[[1]]), function(k) {
  data <- lapply(folds, first, k)
  started <- cpu()
  predicted <- lapply(data[1:5], function(fold) lapply(alphas, path, fold = fold, lambda = lambdas))
  search_seconds <- cpu() - started
  cv <- rowMeans(sapply(1:5, function(i) colMeans((do.call(cbind, predicted[[i]]) - data[[i]]$held_y)^2)))
  best <- which.min(cv) - 1
  started <- cpu()
  path(data[[6]], alphas[best %/% 20 + 1], lambdas[best %% 20 + 1])
  data.table(k, search_seconds, refit_seconds = cpu() - started, cv_mse = min(cv))
})
fwrite(rbindlist(results), "result.csv")
