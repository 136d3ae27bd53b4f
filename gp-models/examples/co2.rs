//! Forecasts the Mauna Loa CO2 record with a kernel written as one type, after Rasmussen and
//! Williams (2006, section 5.4.3), and writes `co2.svg`: `cargo run --release --example co2`.

mod support;

use gp_models::prelude::*;
use support::plot::{self, BLUE, GREY, ORANGE, Panel};
use support::table::Table;
use support::{Result, Scores, report};

type Trend = Scale<Rbf>;
type Season = Scale<Product<Rbf, Periodic>>;
type Irregularities = Scale<RationalQuadratic>;
type Co2Kernel = Sum<Sum<Trend, Season>, Irregularities>;

fn kernel() -> Co2Kernel {
    let years = |length| Rbf::isotropic().with_lengthscale(length);
    let trend = Scale::new(years(50.0));
    let season = Scale::new(years(100.0) * Periodic::isotropic().with_frozen_period(1.0));
    trend + season + Scale::new(RationalQuadratic::isotropic())
}

fn fit(train: &Table) -> Result<Gp<Co2Kernel>> {
    // Lengths are in years, so the inputs stay as they are.
    Ok(Gp::builder().kernel(kernel()).raw_inputs().fit(&train.x, &train.y)?)
}

fn main() -> std::process::ExitCode {
    report(run())
}

fn run() -> Result {
    let record = Table::parse(include_str!("data/mauna_loa_co2.csv"))?;

    let (train, test) = record.split(|month| month % 10 == 9);
    let gp = fit(&train)?;
    println!("{gp}\n");
    println!("every tenth month held out: {}", Scores::new(&gp.predict(&test.x)?, &test.y));

    let (past, future) = record.split(|month| month >= record.y.len() - 60);
    let gp = fit(&past)?;
    println!("the last 60 months held out: {}", Scores::new(&gp.predict(&future.x)?, &future.y));

    let panel = |title, from: f64| -> Result<Panel> {
        let years: Vec<f64> =
            (0..).map(|i| from + f64::from(i) / 24.0).take_while(|&year| year < 2006.0).collect();
        let (forecast, (_, seen)) =
            (gp.predict(&years)?, past.split(|month| past.x[month][0] >= from));
        Ok(Panel::new(title, "year", "CO2 (ppm)")
            .band("mean and 95% band", BLUE, &years, forecast.mean(), forecast.noisy_variance())
            .dots("fitted", GREY, &seen.x.concat(), &seen.y)
            .dots("held out", ORANGE, &future.x.concat(), &future.y))
    };
    plot::save("co2.svg", 2, &[panel("CO2 at Mauna Loa", 1958.0)?, panel("The forecast", 1993.0)?])
}

#[test]
fn the_forecast_is_accurate() -> Result {
    let record = Table::parse(include_str!("data/mauna_loa_co2.csv"))?;
    let splits =
        [(record.split(|month| month % 10 == 9), 0.28), (record.split(|month| month >= 461), 2.0)];
    for ((train, test), limit) in splits {
        assert!(Scores::new(&fit(&train)?.predict(&test.x)?, &test.y).rmse < limit);
    }
    Ok(())
}
