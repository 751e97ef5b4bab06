# CPU seconds of glmnet, ranger and gbm for each row of fits.csv, prediction included.
# TABLE.x, TABLE.y and TABLE.held hold a fold's arrays as doubles, row after row, and
# TABLE.lambda holds glmnet's path.
suppressMessages({library(data.table); library(glmnet); library(ranger); library(gbm)})
TIMED_TREES <- 20
# gbm warns of each constant column.
options(warn = -1)

seconds <- function(work) {
  started <- proc.time()
  force(work)
  sum((proc.time() - started)[1:2])
}

read_fold <- function(table) {
  read <- function(name) {
    path <- paste(table, name, sep = ".")
    readBin(path, "double", file.size(path) / 8)
  }
  y <- read("y")
  x <- read("x")
  names <- paste0("x", seq_len(length(x) / length(y)))
  as_rows <- function(values) matrix(values, ncol = length(names), byrow = TRUE,
                                     dimnames = list(NULL, names))
  list(x = as_rows(x), y = y, held = as_rows(read("held")), lambda = read("lambda"))
}

# Each takes the one hyperparameter that a fit cannot share, and covers all values of the other.
peers <- list(
  elastic_net = function(fold, alpha) {
    seconds(predict(glmnet(fold$x, fold$y, alpha = alpha, lambda = fold$lambda), fold$held))
  },
  boosting = function(fold, splits) {
    held <- as.data.frame(fold$held)
    seconds(predict(
      gbm.fit(fold$x, fold$y, distribution = "gaussian", n.trees = 20, interaction.depth = splits,
              shrinkage = 0.1, verbose = FALSE),
      held, n.trees = 1:20))
  },
  random_forest = function(fold, mtry) {
    grow <- function(trees) seconds(predict(
      ranger(x = fold$x, y = fold$y, mtry = mtry, num.trees = trees, num.threads = 1,
             oob.error = FALSE, verbose = FALSE),
      fold$held, num.threads = 1))
    # Setting up counts once, and only the trees are scaled to 500.
    one <- grow(1)
    one + (grow(1 + TIMED_TREES) - one) * 499 / TIMED_TREES
  })

set.seed(0)
toy <- matrix(rnorm(200), 100, dimnames = list(NULL, c("a", "b")))
for (peer in rep(peers, 3)) peer(list(x = toy, y = rnorm(100), held = toy, lambda = 2:1), 1)

fits <- fread("fits.csv")
timed <- fits[, {
  fold <- read_fold(table)
  # The garbage of reading is not the peer's.
  gc(full = FALSE)
  .(seconds = sum(times * sapply(value, peers[[learner]], fold = fold)))
}, by = .(cell, learner, table)]
fwrite(timed, "result.csv")
