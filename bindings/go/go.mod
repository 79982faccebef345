module unspool

go 1.19
