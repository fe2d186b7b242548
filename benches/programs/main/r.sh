# shellcheck shell=sh
# A bootstrapped regression, with its time, a table and a PDF, and three times the slope.
runs Rscript bootstrap.R
has_file bootstrap.R << 'END'
set.seed(1)
x <- rnorm(200)
y <- as.numeric(Sys.getenv("SLOPE", "2")) * x + rnorm(200)
print(system.time(slopes <- replicate(500, coef(lm(y ~ x, subset = sample(200, replace = TRUE)))[2])))
cat("slope", mean(slopes), "\n")
write.csv(quantile(slopes), "quantiles.csv")
hist(slopes)
END
change_variable SLOPE=6
figure() { awk '$1 == "slope" { print $2 }' stdout; }
