# R's values for what the cases do not cover. Usage: Rscript extras.R > extras.json
suppressMessages({ library(rms); library(survival); library(jsonlite) })
set.seed(1)
out <- list()
knots <- c(35, 50, 65)
basis <- function(x) rcspline.eval(x, knots, inclx = TRUE)
g <- transform(gbsg, years = rfstime %/% 365 + 1, w = 1 + pid %% 7 / 4, family = pid %/% 7)

cox <- function(fit, new, time) {
  s <- summary(survfit(fit, new, conf.type = "log-log"), times = time)
  list(coef = coef(fit), se = sqrt(diag(vcov(fit))), loglik = fit$loglik[2],
       concordance = fit$concordance[["concordance"]],
       martingale = head(residuals(fit), 8), score = head(residuals(fit, "score"), 8),
       survival = cbind(c(s$surv), c(s$lower), c(s$upper)),
       zph = sapply(c("km", "rank", "identity", "log"), function(t) cox.zph(fit, t)$table[, "chisq"],
                    simplify = FALSE))
}
new <- data.frame(age = c(30, 50, 70), hormon = 1, meno = 1)
out$cox_tied <- cox(coxph(Surv(years, status) ~ basis(age) + hormon + strata(meno), g), new, 3)
out$cox_entry <- cox(coxph(Surv(pid %% 5 * rfstime / 10, rfstime, status) ~ basis(age) + hormon, g), new, 1000)
weighted <- coxph(Surv(years, status) ~ basis(age) + hormon, g, weights = w)
out$cox_weighted <- list(coef = coef(weighted), se = sqrt(diag(vcov(weighted))))

fit <- geepack::geeglm(size ~ basis(age), gaussian, g[order(g$family), ], id = family, weights = w,
                       corstr = "exchangeable", control = geepack::geese.control(epsilon = 1e-11))
out$gee_weighted <- list(coef = coef(fit), se = sqrt(diag(vcov(fit))), alpha = fit$geese$alpha)

fit <- lme4::lmer(Reaction ~ Days + (Days | Subject), lme4::sleepstudy)
out$mixed <- list(loglik = c(logLik(fit)), aic = AIC(lme4::refitML(fit)), sigma = sigma(fit),
                  cov = matrix(lme4::VarCorr(fit)$Subject, 2), fitted = head(fitted(fit)),
                  effects = as.matrix(head(lme4::ranef(fit)$Subject)))

control <- logistf::logistf.control(maxit = 500, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
fit <- logistf::logistf(low ~ lwt + factor(ptl), MASS::birthwt, control = control,
                        plcontrol = logistf::logistpl.control(maxit = 500, lconv = 1e-10, xconv = 1e-10))
out$firth <- cbind(coef(fit), fit$ci.lower, fit$ci.upper, fit$prob)

scores <- function(fit, rows) unclass(rms::validate(fit, B = 2000))[rows, c("index.orig", "index.corrected")]
form <- ~ rcs(age, c(35, 50, 65)) + rcs(size, c(15, 25, 50)) + hormon + nodes
out$validate <- list(
  binomial = scores(lrm(update(form, status ~ .), g, x = TRUE, y = TRUE), c("Dxy", "R2", "B", "Intercept", "Slope")),
  gaussian = scores(ols(update(form, log(rfstime) ~ .), g, x = TRUE, y = TRUE), c("R-square", "MSE", "Slope")),
  cox = scores(cph(update(form, Surv(rfstime, status) ~ .), g, x = TRUE, y = TRUE), c("Dxy", "R2", "Slope")))

samples <- lapply(1:60, function(i) {
  n <- sample(c(12, 40, 99, 100, 130), 1)
  x <- switch(i %% 4 + 1, round(rnorm(n), 1), rpois(n, runif(1, 2, 8)), pmax(0, round(rnorm(n, 0.5), 2)),
              pmin(1, pmax(0, round(rnorm(n, 0.5, 0.5), 2))))
  k <- sample(3:7, 1)
  list(x = x, k = k, knots = suppressWarnings(tryCatch(rcspline.eval(x, nk = k, knots.only = TRUE), error = function(e) NULL)))
})
out$knots <- Filter(function(s) length(s$knots) >= 3, samples)
packages <- c("base", "rms", "Hmisc", "survival", "geepack", "lme4", "logistf")
out$versions <- lapply(setNames(packages, packages), function(p) as.character(packageVersion(p)))
cat(toJSON(out, auto_unbox = TRUE, digits = I(10)), "\n")
