# CPU seconds of ranger's fit and prediction, for each row of fits.csv: number, mtry.
# fit_NUMBER.csv holds the response and then the features; held_NUMBER.csv the features.
suppressMessages({library(data.table); library(ranger)})
read <- function(name, number) as.matrix(fread(sprintf("%s_%d.csv", name, number), header = FALSE))
fits <- fread("fits.csv", header = FALSE)
seconds <- mapply(function(number, mtry) {
  fit <- read("fit", number)
  held <- read("held", number)
  x <- fit[, -1, drop = FALSE]
  colnames(x) <- colnames(held)
  used <- system.time({
    model <- ranger(x = x, y = fit[, 1], mtry = mtry, num.trees = 500, num.threads = 1,
                    oob.error = FALSE, seed = 1, verbose = FALSE)
    predict(model, held, num.threads = 1)
  })
  used[["user.self"]] + used[["sys.self"]]
}, as.integer(fits$V1), as.integer(fits$V2))
fwrite(data.table(seconds), "result.csv")
