module unspool-example

go 1.19
