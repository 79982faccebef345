# Keeps the interpreter busy for some seconds of CPU time.
use strict;
use List::Util qw(sum);

my %rows = map { ("row $_" => $_) } 1 .. 2000;
while (sum(times) < $ARGV[0]) {
    my $text = join ",", sort { $rows{$b} <=> $rows{$a} } keys %rows;
    $text =~ s/(\d+)/sprintf("%x", $1 ** 3)/ge;
}
